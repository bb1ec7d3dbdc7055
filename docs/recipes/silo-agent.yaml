# kubectl create secret generic silo-agent --from-env-file=agent.env
# where agent.env sets SILO_URL and SILO_CLUSTER_TOKEN.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: silo-root
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 2Ti
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: silo-agent
spec:
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app: silo-agent
  template:
    metadata:
      labels:
        app: silo-agent
    spec:
      automountServiceAccountToken: false
      # The top of the volume must belong to this user. Set no fsGroup, here or in training pods:
      # the kubelet would change the group and mode of every cached file.
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: agent
          image: registry.example/silo:0.2.0 # Your own build: see ../clusters.md.
          command: [silo, agent, --root, /silo]
          envFrom:
            - secretRef:
                name: silo-agent
          resources:
            requests:
              cpu: "1"
              memory: 512Mi
            limits:
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: root
              mountPath: /silo
      volumes:
        - name: root
          persistentVolumeClaim:
            claimName: silo-root
