# The flight recorder on every node, with metrics. Set the image to where you pushed yours.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: signal-trace
  namespace: kube-system
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: signal-trace
  template:
    metadata:
      labels:
        app.kubernetes.io/name: signal-trace
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      # It sees only its own pid namespace, and reaches the node's supervisors through PID 1's root.
      hostPID: true
      automountServiceAccountToken: false
      enableServiceLinks: false
      # A node that shuts down stops the critical pods last.
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: signal-trace
          image: localhost/signal-trace:0.1.0
          args: [record, --output=/var/log/signal-trace, --keep=100M, "--metrics=0.0.0.0:9464"]
          env:
            # Captures would otherwise be labelled with the pod's name.
            - name: SIGNAL_TRACE_HOST
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          ports:
            - name: metrics
              containerPort: 9464
          readinessProbe:
            httpGet:
              path: /metrics
              port: metrics
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
            limits:
              memory: 256Mi
          securityContext:
            # The supervisors' sockets answer only root, and only root keeps added capabilities.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              # The first two trace. SYS_PTRACE reads PID 1's root and stacks, and the last other users' descriptors.
              add: [BPF, PERFMON, SYS_PTRACE, DAC_READ_SEARCH]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            # containerd's default profile allows the bpf system call along with CAP_BPF.
            seccompProfile:
              type: RuntimeDefault
            # The default AppArmor profile and SELinux type both forbid reading the node's processes.
            appArmorProfile:
              type: Unconfined
            seLinuxOptions:
              type: spc_t
          volumeMounts:
            - name: captures
              mountPath: /var/log/signal-trace
            - name: config
              mountPath: /etc/signal-trace.toml
              subPath: signal-trace.toml
              readOnly: true
      volumes:
        # kubectl -n kube-system create configmap signal-trace --from-file signal-trace.toml
        - name: config
          configMap: {name: signal-trace, optional: true}
        - name: captures
          hostPath:
            path: /var/log/signal-trace
            type: DirectoryOrCreate
