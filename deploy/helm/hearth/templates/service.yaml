apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    app.kubernetes.io/instance: {{ .Release.Name }}
  # Or a platform's outage would take the console with it.
  publishNotReadyAddresses: true
  ports:
    - {name: console, port: 8274}
    {{- if .Values.teams }}
    - {name: teams, port: 3978}
    {{- end }}
