apiVersion: example.com/v1
kind: Widget
metadata:
  name: {{ .Release.Name }}
spec:
  size: {{ .Values.agents }}
  firstAddress: {{ .Values.masters.firstAddress }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}-api
spec:
  type: LoadBalancer
  loadBalancerIP: {{ .Values.api.address }}
  ports: [{port: 443}]
