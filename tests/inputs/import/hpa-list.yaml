apiVersion: v1
kind: List
items:
  - apiVersion: autoscaling/v2
    kind: HorizontalPodAutoscaler
    metadata: { name: web, namespace: shop }
    spec:
      scaleTargetRef: { apiVersion: argoproj.io/v1alpha1, kind: Rollout, name: web }
      minReplicas: 2
      maxReplicas: 20
      metrics:
        - type: ContainerResource
          containerResource: { name: cpu, container: app, target: { type: Utilization, averageUtilization: 60 } }
        - type: Pods
          pods: { metric: { name: sessions }, target: { type: AverageValue, averageValue: 1k } }
        - type: Object
          object:
            describedObject: { apiVersion: networking.k8s.io/v1, kind: Ingress, name: main }
            metric: { name: hits }
            target: { type: AverageValue, averageValue: "50", value: "0" }
        - type: External
          external:
            metric: { name: depth, selector: { matchLabels: { queue: mail } } }
            target: { type: Value, value: 30 }
        - type: External
          external:
            metric:
              name: depth
              selector: { matchExpressions: [{ key: queue, operator: In, values: [a, b] }] }
            target: { type: Value, value: 5 }
      behavior:
        scaleDown:
          stabilisationWindowSeconds: 10
          policies: [{ type: Pods, value: 1, periodSeconds: 60 }]
    status: { currentReplicas: 3 }
  - apiVersion: autoscaling/v1
    kind: HorizontalPodAutoscaler
    metadata:
      name: old
      namespace: shop
      annotations:
        autoscaling.alpha.kubernetes.io/metrics: '[{"type":"Resource","resource":{"name":"memory","targetAverageValue":"1Gi"}},{"type":"Object","object":{"target":{"kind":"Service","name":"old"},"metricName":"hits","targetValue":"9"}}]'
        autoscaling.alpha.kubernetes.io/behavior: '{"ScaleUp":{"StabilizationWindowSeconds":30,"SelectPolicy":"Max","Policies":[{"Type":"Pods","Value":4,"PeriodSeconds":15}]},"ScaleDown":null}'
        autoscaling.alpha.kubernetes.io/conditions: "[]"
    spec:
      scaleTargetRef: { apiVersion: apps/v1, kind: StatefulSet, name: old }
      maxReplicas: 4
      targetCPUUtilizationPercentage: 55
