apiVersion: install.istio.io/v1alpha1
kind: IstioOperator
metadata: {name: shop, namespace: istio-system}
spec:
  meshConfig: {trustDomain: shop.example}
  components:
    pilot:
      k8s:
        env: [{name: PILOT_PUSH_THROTTLE, value: "050"}]
    ingressGateways: [{name: istio-ingressgateway, enabled: true}]
