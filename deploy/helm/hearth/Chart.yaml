apiVersion: v2
name: hearth
description: A self-hosted AI teammate
version: 0.1.0
appVersion: 0.1.0
