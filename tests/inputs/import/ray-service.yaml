apiVersion: ray.io/v1
kind: RayService
metadata: { name: fruit }
spec:
  serveConfigV2: |
    applications:
      - name: fruit stand
        import_path: fruit:app
        deployments:
          - name: Mango
            num_replicas: auto
            autoscaling_config: { aggregation_function: max, upscale_delay: 5 }
          - name: Pear
            autoscaling_config: { max_replicas: 3, policy: { policy_function: "fruit:by_hour" } }
