use_default_settings: true
search:
  formats: [json]
