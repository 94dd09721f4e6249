# Only pods that ask for a GPU are sent to the webhook, and its failure blocks none of them.
# kustomization.yaml fills in TOKEN.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: gpuwarden
  annotations:
    cert-manager.io/inject-ca-from: gpuwarden/gpuwarden-webhook
webhooks:
  - name: mutate.pods.gpuwarden
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: gpuwarden, name: gpuwarden-webhook, path: /mutate/TOKEN}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, gpu-operator, gpuwarden]}
    matchConditions:
      - name: asks-for-a-gpu
        expression: >-
          (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?limits.orValue({}).exists(name, name.startsWith('nvidia.com/')))
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 5
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: gpuwarden
  annotations:
    cert-manager.io/inject-ca-from: gpuwarden/gpuwarden-webhook
webhooks:
  - name: validate.pods.gpuwarden
    admissionReviewVersions: [v1]
    clientConfig:
      service: {namespace: gpuwarden, name: gpuwarden-webhook, path: /validate/TOKEN}
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, gpu-operator, gpuwarden]}
    matchConditions:
      - name: asks-for-a-gpu
        expression: >-
          (object.spec.containers + object.spec.?initContainers.orValue([])).exists(c,
          c.?resources.?limits.orValue({}).exists(name, name.startsWith('nvidia.com/')))
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
