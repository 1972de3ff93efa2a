# Creates the cluster, once. Its log holds the owner's token, so delete the Job when you have read it.
apiVersion: batch/v1
kind: Job
metadata: {name: ql3-init}
spec:
  backoffLimit: 0
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      containers:
        - name: init
          image: registry.example.org/ql3:0.1.0
          args: [cluster, init]
          envFrom:
            - configMapRef: {name: ql3}
          volumeMounts:
            - {name: secrets, mountPath: /etc/ql3, readOnly: true}
      volumes:
        - name: secrets
          secret: {secretName: ql3, defaultMode: 256} # 0400
