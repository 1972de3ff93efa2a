# Two nodes for a PostgreSQL of your own. Set the image, the database's URL and the public URL. See docs/how-to/cluster.md.
apiVersion: v1
kind: ConfigMap
metadata: {name: ql3}
data:
  QL3_DATABASE_URL: postgresql://ql3@postgres/ql3?passfile=/etc/ql3/pgpass
  QL3_PUBLIC_URL: https://localhost:5700
  QL3_CLUSTER_KEY_FILE: /etc/ql3/cluster.key
  QL3_TLS_CERT: /etc/ql3/tls.crt
  QL3_TLS_KEY: /etc/ql3/tls.key
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: ql3-scripts}
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 1Gi}
---
apiVersion: v1
kind: Service
metadata: {name: ql3}
spec:
  selector: {app: ql3}
  ports:
    - {name: https, port: 5700}
---
# A StatefulSet, so that a pod comes back with its node's name and with the receipts of its jobs.
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: ql3}
spec:
  serviceName: ql3
  replicas: 2
  podManagementPolicy: Parallel
  selector:
    matchLabels: {app: ql3}
  template:
    metadata:
      labels: {app: ql3}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: ql3
          image: registry.example.org/ql3:0.1.0
          envFrom:
            - configMapRef: {name: ql3}
          ports:
            - {name: https, containerPort: 5700}
          # No liveness probe: a restart during a database outage would kill the running jobs.
          readinessProbe:
            exec:
              command: [python, /opt/ql3/health.py]
            timeoutSeconds: 10
          resources:
            requests: {cpu: 100m, memory: 256Mi}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: scripts, mountPath: /data/scripts}
            - {name: secrets, mountPath: /etc/ql3, readOnly: true}
      volumes:
        - name: scripts
          persistentVolumeClaim: {claimName: ql3-scripts}
        - name: secrets
          secret: {secretName: ql3, defaultMode: 256} # 0400
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1Gi}
