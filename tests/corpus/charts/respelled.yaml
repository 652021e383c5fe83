# Every way in which a live object differs from its manifest without anyone having edited it.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: db
  annotations:
  labels: &labels
    app: db
    twice: first
    twice: last
spec:
  serviceName: db
  minReadySeconds: 0
  selector:
    matchLabels: {app: db}
  template:
    metadata:
      creationTimestamp: null
      labels: *labels
    spec:
      serviceAccountName: db
      hostNetwork: no
      automountServiceAccountToken: false
      enableServiceLinks: yes
      dnsPolicy: ""
      nodeSelector: {}
      tolerations: []
      terminationGracePeriodSeconds: 9007199254740993
      containers:
        - name: db
          image: db:1
          imagePullPolicy: ""
          args: [--a, --b]
          ports: [{name: sql, containerPort: 5432}]
          env:
            - {name: EMPTY, value: ""}
            - {name: CPU, value: 1000m}
            - name: POD
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          resources:
            requests: {cpu: 0.5, memory: 1024Mi}
            limits: {cpu: 1}
          livenessProbe:
            httpGet: {port: sql}
            initialDelaySeconds: 0
            timeoutSeconds: 0
          volumeMounts: [{name: config, mountPath: /etc/db, readOnly: false}]
      volumes:
        - name: config
          configMap: {name: db, defaultMode: 0644}
        - name: scratch
          emptyDir: {sizeLimit: 0.5Gi}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 1024Mi}
---
apiVersion: v1
kind: Service
metadata:
  name: db
spec:
  type: NodePort
  clusterIP: ""
  externalIPs: []
  ports:
    - {name: sql, port: 5432, nodePort: null}
    - {name: gossip, port: 5432, protocol: UDP, nodePort: 0}
---
apiVersion: v1
kind: Secret
metadata:
  name: db
stringData: {user: admin}
data: {empty: ""}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: db
  namespace: default
data: {cpu: 1000m, multi.line: "a\nb\n"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: respelled:aggregate
  namespace: respelled
aggregationRule:
  clusterRoleSelectors:
    - matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: db
roleRef: {kind: ClusterRole, name: view}
subjects: [{kind: User, name: db}, {kind: ServiceAccount, name: db}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: db
spec:
  podSelector: {}
  ingress:
    - from: [{namespaceSelector: {}}]
      ports: [{port: 5432}]
