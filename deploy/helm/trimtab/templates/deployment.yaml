{{- $scheme := ternary "HTTP" "HTTPS" (empty .Values.tlsSecret) }}
{{- $shared := not (empty .Values.postgres.secret) }}
{{- if and (gt (int .Values.replicas) 1) (not $shared) }}
{{- fail "more than one replica needs PostgreSQL: set postgres.secret to a Secret that holds its URL" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "trimtab.metadata" . | nindent 2 }}
spec:
  replicas: {{ int .Values.replicas }}
  strategy:
    {{- if $shared }}
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
    {{- else }}
    # SQLite has one writer.
    type: Recreate
    {{- end }}
  selector:
    matchLabels:
      {{- include "trimtab.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "trimtab.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "trimtab.name" . }}
      # Or a Service named trimtab would set TRIMTAB_ variables.
      enableServiceLinks: false
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- range $key, $value := dict "imagePullSecrets" .Values.image.pullSecrets "priorityClassName" .Values.priorityClassName "nodeSelector" .Values.nodeSelector "tolerations" .Values.tolerations "affinity" .Values.affinity }}
      {{- if $value }}
      {{ $key }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- if gt (int .Values.replicas) 1 }}
      topologySpreadConstraints:
        {{- range .Values.spreadOver }}
        - topologyKey: {{ . | quote }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "trimtab.selector" $ | nindent 14 }}
        {{- end }}
      {{- end }}
      containers:
        - name: trimtab
          image: "{{ required "set image.repository to an image built with deploy/Dockerfile" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --config=/etc/trimtab/config.yaml
            - --data-dir=/var/lib/trimtab/data
            - --listen=0.0.0.0:7420
            - --log-format={{ .Values.logFormat }}
            {{- if $shared }}
            - --store-file=/etc/trimtab-store/url
            - --advertise=$(POD_IP)
            - --replica-name=$(POD_NAME)
            {{- end }}
            {{- if .Values.tlsSecret }}
            - --tls-cert=/etc/trimtab-tls/tls.crt
            - --tls-key=/etc/trimtab-tls/tls.key
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ . | quote }}
            {{- end }}
          {{- if or $shared .Values.env }}
          env:
            {{- if $shared }}
            - { name: POD_IP, valueFrom: { fieldRef: { fieldPath: status.podIP } } }
            - { name: POD_NAME, valueFrom: { fieldRef: { fieldPath: metadata.name } } }
            {{- end }}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          {{- if $shared }}
          # Until the Service has stopped sending it requests.
          lifecycle:
            preStop:
              exec: { command: [sleep, "3"] }
          {{- end }}
          ports:
            - name: http
              containerPort: 7420
          # Policies are compiled before it answers.
          startupProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            periodSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: { path: /healthz, port: http, scheme: {{ $scheme }} }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: http, scheme: {{ $scheme }} }
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          volumeMounts:
            # The whole folder, so that a changed config is reloaded with no restart.
            - { name: config, mountPath: /etc/trimtab, readOnly: true }
            - { name: data, mountPath: /var/lib/trimtab }
            - { name: tmp, mountPath: /tmp }
            {{- if $shared }}
            - { name: store, mountPath: /etc/trimtab-store, readOnly: true }
            {{- end }}
            {{- if .Values.tlsSecret }}
            - { name: tls, mountPath: /etc/trimtab-tls, readOnly: true }
            {{- end }}
            {{- with .Values.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
        {{- with .Values.extraContainers }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      volumes:
        - name: config
          configMap:
            name: {{ include "trimtab.name" . }}
        {{- if $shared }}
        - name: data
          emptyDir: {}
        - name: store
          secret:
            secretName: {{ .Values.postgres.secret | quote }}
            items:
              - { key: {{ .Values.postgres.key | quote }}, path: url }
        {{- else }}
        - name: data
          persistentVolumeClaim:
            claimName: {{ .Values.persistence.existingClaim | default (include "trimtab.name" .) }}
        {{- end }}
        - name: tmp
          emptyDir: {}
        {{- with .Values.tlsSecret }}
        - name: tls
          secret:
            secretName: {{ . | quote }}
        {{- end }}
        {{- with .Values.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
