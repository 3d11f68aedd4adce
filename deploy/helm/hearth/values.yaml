# Built from deploy/Dockerfile, and pushed to your own registry.
image: ""
# The name of a Secret that holds hearth's settings, as .env does.
secret: ""
# Settings that are no secret, such as HEARTH_PUBLIC_URL.
env: {}
# Serves the port that Teams posts to. Put an Ingress with TLS in front.
teams: false
storage: 10Gi
resources:
  requests: {cpu: 250m, memory: 1Gi}
  limits: {memory: 3Gi}
