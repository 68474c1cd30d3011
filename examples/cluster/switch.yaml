# A switch on a kernel socket, with no privileges. UNTRIED: no Kubernetes cluster has run it.
# Any pod that reaches it can start a job; docs/limits.md has the threat model.
apiVersion: v1
kind: ConfigMap
metadata:
  name: weir-switch
data:
  switch.yaml: |
    version: 1
    name: weir-switch
    hugepages: off
    ports:
      net: {socket: 0.0.0.0}
    management: {socket: off, telemetry: off}
---
# It is headless, so that ranks reach the pod itself and no proxy rewrites their packets.
apiVersion: v1
kind: Service
metadata:
  name: weir-switch
spec:
  clusterIP: None
  selector:
    app: weir-switch
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: weir-switch
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: weir-switch}
  template:
    metadata:
      labels: {app: weir-switch}
    spec:
      containers:
        - name: switch
          image: weir-switch  # From the Containerfile, in a registry of yours.
          env:
            - {name: XDG_RUNTIME_DIR, value: /tmp}
          resources:
            limits: {cpu: "2", memory: 2Gi}
          volumeMounts:
            - {name: configuration, mountPath: /etc/weir}
      volumes:
        - name: configuration
          configMap: {name: weir-switch}
