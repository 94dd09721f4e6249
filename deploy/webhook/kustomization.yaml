# docs/webhook.md explains these. Name your own build of the image below.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [server.yaml, certificate.yaml, registration.yaml]
images:
  - name: gpuwarden
    newName: gpuwarden
    newTag: 0.1.0
configurations: [images.yaml]
# token.env holds the secret by which the webhook knows the API server. It goes into a Secret for
# the one, and into the registered paths for the other. The ConfigMap is not sent to the cluster.
secretGenerator:
  - {name: gpuwarden-webhook-token, namespace: gpuwarden, envs: [token.env]}
configMapGenerator:
  - name: token
    envs: [token.env]
    options:
      annotations: {config.kubernetes.io/local-config: "true"}
replacements:
  - source: {kind: ConfigMap, name: token, fieldPath: data.token}
    targets:
      - select: {group: admissionregistration.k8s.io}
        fieldPaths: [webhooks.0.clientConfig.service.path]
        options: {delimiter: /, index: 2}
