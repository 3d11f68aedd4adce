apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ .Release.Name }}
spec:
  serviceName: {{ .Release.Name }}
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/instance: {{ .Release.Name }}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hearth
        app.kubernetes.io/instance: {{ .Release.Name }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false  # they would set HEARTH_PORT
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch  # Postgres refuses a data folder that its group can write to
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: hearth
          image: {{ required "Set image to one built from deploy/Dockerfile." .Values.image | quote }}
          envFrom:
            - secretRef:
                name: {{ required "Set secret to the name of a Secret with hearth's settings." .Values.secret | quote }}
          env:
            - {name: TEAMS_HOST, value: 0.0.0.0}
            {{- range $name, $value := .Values.env }}
            - {name: {{ $name | quote }}, value: {{ $value | quote }}}
            {{- end }}
          startupProbe: {httpGet: {path: /healthz, port: 8274}, periodSeconds: 5, failureThreshold: 120}
          livenessProbe: {httpGet: {path: /healthz, port: 8274}, timeoutSeconds: 10}
          readinessProbe: {httpGet: {path: /readyz, port: 8274}, timeoutSeconds: 5}
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: home, mountPath: /var/lib/hearth}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - {name: scratch, emptyDir: {}}
  volumeClaimTemplates:
    - metadata: {name: home}
      spec:
        accessModes: [ReadWriteOnce]
        resources: {requests: {storage: {{ .Values.storage | quote }}}}
