apiVersion: apps/v1
kind: Deployment
metadata:
  name: dns
  namespace: kube-system
  labels: {addonmanager.kubernetes.io/mode: Reconcile, kubernetes.io/cluster-service: "true"}
spec:
  selector:
    matchLabels: {app: dns}
  template:
    metadata:
      labels: {app: dns}
    spec:
      hostNetwork: false
      containers:
        - name: dns
          image: dns:1
          ports: [{containerPort: 53, protocol: UDP, name: dns}, {containerPort: 53, name: dns-tcp}]
          resources:
            requests: {cpu: 0.1}
