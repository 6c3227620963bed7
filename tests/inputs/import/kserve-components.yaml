apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: chat
  namespace: models
  annotations:
    serving.kserve.io/deploymentMode: Standard
    serving.kserve.io/autoscalerClass: keda
spec:
  predictor:
    minReplicas: 2
    maxReplicas: 9
    model: { modelFormat: { name: huggingface }, scaleTarget: 3 }
    autoScaling:
      metrics:
        - type: Resource
          resource: { name: cpu, target: { type: Utilization, averageUtilization: 50 } }
        - type: External
          external:
            metric: { backend: prometheus, serverAddress: "http://prometheus.example:9090", query: "sum(vllm:num_requests_running)" }
            target: { type: Value, value: "2" }
  transformer:
    maxReplicas: 3
    scaleMetric: memory
    scaleTarget: 70
  explainer:
    minReplicas: 2
