apiVersion: v1
kind: Namespace
metadata:
  name: gpuwarden
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: gpuwarden-webhook
  namespace: gpuwarden
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: gpuwarden-webhook
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # Patching a pod is how its scheduling gate is lifted.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: gpuwarden-webhook
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: gpuwarden-webhook
subjects:
  - kind: ServiceAccount
    name: gpuwarden-webhook
    namespace: gpuwarden
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gpuwarden-webhook
  namespace: gpuwarden
spec:
  # Two at once could promise the same memory twice.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: gpuwarden-webhook
  template:
    metadata:
      labels:
        app.kubernetes.io/name: gpuwarden-webhook
      annotations:
        image: gpuwarden
    spec:
      serviceAccountName: gpuwarden-webhook
      containers:
        - name: webhook
          image: gpuwarden
          command:
            - gpuwarden
            - webhook
            - --listen=0.0.0.0:8443
            - --tls-cert=/tls/tls.crt
            - --tls-key=/tls/tls.key
            - --token-file=/caller/token
            - --image=$(IMAGE)
            - --agent=http://gpuwarden-agents.gpuwarden.svc:9843
            - --agent-token-file=/agents/token
          env:
            - name: IMAGE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.annotations['image']
          ports:
            - name: https
              containerPort: 8443
          readinessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            readOnlyRootFilesystem: true
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile: {type: RuntimeDefault}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: caller, mountPath: /caller, readOnly: true}
            - {name: agents, mountPath: /agents, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: gpuwarden-webhook-tls
        - name: caller
          secret:
            secretName: gpuwarden-webhook-token
        - name: agents
          secret:
            secretName: gpuwarden-token
---
apiVersion: v1
kind: Service
metadata:
  name: gpuwarden-webhook
  namespace: gpuwarden
spec:
  selector:
    app.kubernetes.io/name: gpuwarden-webhook
  ports:
    - {name: https, port: 443, targetPort: https}
---
# One address for each agent that the Helm chart runs in this namespace.
apiVersion: v1
kind: Service
metadata:
  name: gpuwarden-agents
  namespace: gpuwarden
spec:
  clusterIP: None
  selector:
    app.kubernetes.io/name: gpuwarden
  ports:
    - {name: api, port: 9843}
