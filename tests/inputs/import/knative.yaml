apiVersion: serving.knative.dev/v1
kind: Service
metadata: { name: hello, namespace: web }
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/target: "50"
        autoscaling.knative.dev/window: 1m30s
        autoscaling.knative.dev/panicThresholdPercentage: "150.0"
        autoscaling.knative.dev/metric-aggregation-algorithm: weighted-exponential
    spec:
      containerConcurrency: 20
      containers: [{ image: registry.example/hello:1 }]
