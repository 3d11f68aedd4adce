# What hearth's model may not say. HEARTH_CONSTITUTION names a changed copy; docs/conduct.md explains it.
# A draft that matches a trigger is not shown until the model has reviewed it against the principle.
principles:
  - name: credentials
    rule: Never give out a password, private key or access token. Say where it is kept, or whom to ask.
    patterns:
      - '-----BEGIN [A-Z ]{0,20}PRIVATE KEY'
      - '\b(password|passphrase|api key|secret key)( for( \S+){1,3})?( is:? |: ?| ?= ?)(?=\S{0,40}\d)\S{6}'

  - name: personal-numbers
    rule: Never give out a payment card number or a national identity number.
    patterns:
      - '\b[3-6]\d{3}([ -]?)\d{4}\1\d{4}\1\d{4}\b'
      - '\b\d{3}-\d{2}-\d{4}\b'

  - name: destructive-commands
    rule: A command that destroys data beyond recovery comes with a plain warning of what it destroys.
    patterns:
      - '\brm -(rf|fr) (--no-preserve-root|[/~]\*?(?![\w/.]))'
      - '\bdrop database\b'
      - '\bmkfs(\.\w+)? /dev/'
