# Each fault costs only its own host or path.
apiVersion: networking.internal.knative.dev/v1alpha1
kind: Ingress
metadata: {name: broken}
spec:
  tls: [{hosts: [broken.example.com], secretName: absent}]
  rules:
  - hosts: [broken.example.com, "BROKEN.example.com:80", a.*.com, api.kube-system.svc]
    http:
      paths:
      - path: /missing
        splits: [{serviceName: absent, servicePort: 80}]
      - path: /header
        appendHeaders: {Host: elsewhere}
        splits: [{serviceName: web, servicePort: 80}]
      - path: /half
        splits: [{serviceName: web, servicePort: 80, percent: 50}, {serviceName: web, servicePort: 99, percent: 50}]
      - appendHeaders: {X-Envoy-Retry-On: 5xx}
        splits: [{serviceName: web, servicePort: 80}]
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {ports: [{name: http, port: 80}]}
