# An Ingress as Knative Serving writes it for a Route, and its revision's Service.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata:
  name: hello
  annotations:
    networking.knative.dev/ingress.class: kourier.ingress.networking.knative.dev
spec:
  rules:
  - hosts: [hello.default, hello.default.svc, hello.default.svc.cluster.local]
    visibility: ClusterLocal
    http:
      paths:
      - splits:
        - {serviceNamespace: default, serviceName: hello-00001, servicePort: 80, percent: 100}
  - hosts: [hello.example.com]
    visibility: ExternalIP
    http:
      paths:
      - splits:
        - serviceNamespace: default
          serviceName: hello-00001
          servicePort: 80
          percent: 100
          appendHeaders:
            Knative-Serving-Namespace: default
            Knative-Serving-Revision: hello-00001
---
apiVersion: v1
kind: Service
metadata:
  name: hello-00001
spec:
  ports:
  - {name: http, port: 80}
  - {name: http2, port: 81}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata:
  name: hello-00001
  labels:
    kubernetes.io/service-name: hello-00001
addressType: IPv4
ports:
- {name: http, port: 8012}
- {name: http2, port: 8012}
endpoints:
- addresses: [127.0.0.1]
