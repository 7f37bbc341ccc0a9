# What a tenant keeps in git. `kourier check` and `kourier explain -f` read it; standalone mode, which has no Serving, does not.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: books
  annotations:
    kourier.knative.dev/allow-source-ranges: 203.0.113.0/24
    kourier.knative.dev/rate-limit: 100/s
spec:
  template:
    spec:
      containers:
      - image: ghcr.io/knative/helloworld-go
---
apiVersion: serving.knative.dev/v1beta1
kind: DomainMapping
metadata:
  name: books.example.org
spec:
  ref: {apiVersion: serving.knative.dev/v1, kind: Service, name: books}
