# A cluster of three voters and any number of workers. docs/deploying.md says how to apply it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - settings.yaml
  - services.yaml
  - voters.yaml
  - workers.yaml

# Name your own image here.
images:
  - name: airside
    newTag: local
