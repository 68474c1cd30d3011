# Training on four pods. UNTRIED: no Kubernetes cluster has run it.
# The Service gives the first pod the name at which torchrun's ranks meet.
apiVersion: v1
kind: Service
metadata:
  name: digits
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    job-name: digits
---
apiVersion: batch/v1
kind: Job
metadata:
  name: digits
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  backoffLimit: 0
  template:
    spec:
      subdomain: digits
      restartPolicy: Never
      containers:
        - name: train
          image: weir-job  # From the Containerfile, in a registry of yours.
          command: [sh, -c]
          args:
            - >-
              exec torchrun --nnodes 4 --node-rank "$JOB_COMPLETION_INDEX" --nproc-per-node 2
              --master-addr digits-0.digits --master-port 29500 digits.py
          # To use the switch of switch.yaml:
          # env:
          #   - {name: WEIR_SWITCH, value: weir-switch}
          resources:
            requests: {cpu: "2", memory: 2Gi}
