{{- $cluster := dict "crd" .Values.crd }}
{{- with .Values.namespaces }}
{{- $_ := set $cluster "namespaces" . }}
{{- end }}
{{- $config := dict "version" 1 "platforms" (dict "kubernetes" (dict "kubernetes" $cluster)) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "trimtab.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- mergeOverwrite $config (deepCopy .Values.config) | toYaml | nindent 4 }}
