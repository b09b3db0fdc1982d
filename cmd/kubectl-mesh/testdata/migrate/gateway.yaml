# A gateway in the shape that istioctl gives it: not injected, and with two optional Secrets mounted.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: istio-ingressgateway
  namespace: istio-system
  labels: {app: istio-ingressgateway, istio: ingressgateway}
spec:
  selector: {matchLabels: {app: istio-ingressgateway, istio: ingressgateway}}
  template:
    metadata:
      labels: {app: istio-ingressgateway, istio: ingressgateway, sidecar.istio.io/inject: "false"}
    spec:
      serviceAccountName: istio-ingressgateway-service-account
      containers:
        - name: istio-proxy
          image: docker.io/istio/proxyv2:1.23.6
          args: [proxy, router]
          volumeMounts:
            - {name: ingressgateway-certs, mountPath: /etc/istio/ingressgateway-certs, readOnly: true}
            - {name: ingressgateway-ca-certs, mountPath: /etc/istio/ingressgateway-ca-certs, readOnly: true}
      volumes:
        - {name: ingressgateway-certs, secret: {secretName: istio-ingressgateway-certs, optional: true}}
        - {name: ingressgateway-ca-certs, secret: {secretName: istio-ingressgateway-ca-certs, optional: true}}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: istio-ingressgateway-service-account, namespace: istio-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: istio-ingressgateway-sds, namespace: istio-system}
rules: [{apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}]
---
apiVersion: v1
kind: Service
metadata: {name: istio-ingressgateway, namespace: istio-system}
spec:
  type: LoadBalancer
  loadBalancerIP: 203.0.113.7
  selector: {app: istio-ingressgateway, istio: ingressgateway}
  ports:
    - {name: http2, port: 80, targetPort: 8080}
    - {name: tls, port: 15443, targetPort: 15443}
