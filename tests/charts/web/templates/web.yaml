apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
spec:
  {{- with .Values.replicas }}
  replicas: {{ . }}
  {{- end }}
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: app
          image: {{ .Values.image }}
          ports:
            - {name: http, containerPort: 8080}
          env:
            {{- with .Values.level }}
            - {name: LEVEL, value: {{ quote . }}}
            {{- end }}
            - {name: REGION, value: west}
          resources:
            requests: {cpu: 0.5, memory: 1024Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: web
spec:
  type: ClusterIP
  selector: {app: web}
  ports:
    - {name: http, port: 80, targetPort: http}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: web
data: {{ toJson .Values.config }}
---
apiVersion: v1
kind: Secret
metadata:
  name: web
stringData:
  note: {{ .Values.note | default "two words" | quote }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: web
---
apiVersion: example.com/v1
kind: Widget
metadata:
  name: web
spec:
  color: {{ .Values.widget.color }}
  size: {{ .Values.widget.size }}
  parts: [{id: a}, {id: b, weight: 2}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Namespace }}-web
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get]}
---
{{ .Values.extra }}
