# Generated from charts/driftgate by `make deploy`.
---
# Source: driftgate/crds/driftevents.yaml
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: driftevents.driftgate.io
spec:
  group: driftgate.io
  scope: Namespaced
  names:
    kind: DriftEvent
    listKind: DriftEventList
    plural: driftevents
    singular: driftevent
  versions:
    - name: v1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: One audited change, with its repeats folded into a count.
          required: [spec]
          properties:
            spec:
              type: object
              # Helm never upgrades a CRD, so fields that a later release adds must not be pruned.
              x-kubernetes-preserve-unknown-fields: true
              required: [version, verdict, time, lastTime, count]
              properties:
                version: {type: integer}
                verdict: {type: string}
                time: {type: string, format: date-time}
                lastTime: {type: string, format: date-time}
                count: {type: integer, minimum: 0}
      additionalPrinterColumns:
        - {name: Verdict, type: string, jsonPath: .spec.verdict}
        - {name: User, type: string, jsonPath: .spec.user}
        - {name: In, type: string, jsonPath: .spec.object.namespace}
        - {name: Kind, type: string, jsonPath: .spec.object.kind}
        - {name: Object, type: string, jsonPath: .spec.object.name}
        - {name: Field, type: string, jsonPath: ".spec.fields[0].path"}
        - {name: Count, type: integer, jsonPath: .spec.count}
        - {name: Last, type: date, jsonPath: .spec.lastTime}
        - {name: Message, type: string, jsonPath: .spec.message, priority: 1}

---
# Source: driftgate/templates/deployment.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: driftgate
  namespace: "driftgate-system"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: driftgate

---
# Source: driftgate/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: driftgate
  namespace: "driftgate-system"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
---
# Source: driftgate/templates/policy.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: driftgate-policy
  namespace: "driftgate-system"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
data:
  policy.yaml: |
    version: 1

---
# Source: driftgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftgate
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
rules:
  # A release may hold any kind: driftgate reads its objects and patches marks and managedFields.
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, patch]
  - apiGroups: [""]
    resources: [secrets, configmaps, namespaces]
    verbs: [watch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [driftgate]
    verbs: [watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
# Source: driftgate/templates/rbac.yaml
# Bind this to those who may set keeps and unlocks where the policy refuses anything.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: driftgate-override
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [driftgate.io]
    resources: [overrides]
    verbs: [use]

---
# Source: driftgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: driftgate
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: driftgate}
subjects:
  - {kind: ServiceAccount, name: driftgate, namespace: "driftgate-system"}
---
# Source: driftgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: driftgate
  namespace: "driftgate-system"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
rules:
  - apiGroups: [driftgate.io]
    resources: [driftevents]
    verbs: [create, delete]
  # RBAC cannot limit create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [driftgate-ca]
    verbs: [update]
---
# Source: driftgate/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: driftgate
  namespace: "driftgate-system"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: driftgate}
subjects:
  - {kind: ServiceAccount, name: driftgate, namespace: "driftgate-system"}
---
# Source: driftgate/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: driftgate
  namespace: "driftgate-system"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
spec:
  selector:
    app.kubernetes.io/name: driftgate
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
    - {name: ops, port: 8080, targetPort: ops}

---
# Source: driftgate/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: driftgate
  namespace: "driftgate-system"
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
spec:
  replicas: 2
  strategy:
    # On the host network, a new pod cannot start next to an old one.
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: driftgate
  template:
    metadata:
      labels:
        app.kubernetes.io/name: driftgate
        app.kubernetes.io/version: "0.2.0"
    spec:
      serviceAccountName: driftgate
      priorityClassName: "system-cluster-critical"
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: driftgate
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: driftgate
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: driftgate
          image: "driftgate:0.2.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --namespace=driftgate-system
            - --listen=0.0.0.0:10250
            - --ops-listen=0.0.0.0:8080
            - --log-level=info
            - --audit-days=90
            - --audit-max=10000
          ports:
            - {name: webhook, containerPort: 10250}
            - {name: ops, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 2
          livenessProbe:
            httpGet: {path: /healthz, port: ops}
            timeoutSeconds: 5
          resources: {"limits":{"memory":"128Mi"},"requests":{"cpu":"50m","memory":"64Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
# Source: driftgate/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: driftgate
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
  annotations:
    # Without this, AKS hides kube-system from the webhook.
    admissions.enforcer/disabled: "true"
    certificates.driftgate.io/mode: managed
webhooks:
  - name: helm.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/managed-by, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: owned
        expression: >-
          (oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()) && !(oldObject.metadata.?annotations[?'driftgate.io/keep'].hasValue() && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') != 'false' && !(has(request.dryRun) && request.dryRun) && has(request.options) && has(request.options.fieldManager) && (!request.options.fieldManager.startsWith('kubectl') || (request.options.fieldManager in ['kubectl-client-side-apply', 'kubectl'] && !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue())))
  - name: addon.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: addonmanager.kubernetes.io/mode, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: owned
        expression: >-
          (oldObject.metadata.?labels[?'addonmanager.kubernetes.io/mode'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && !(oldObject.metadata.?annotations[?'driftgate.io/keep'].hasValue() && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') != 'false' && !(has(request.dryRun) && request.dryRun) && has(request.options) && has(request.options.fieldManager) && (!request.options.fieldManager.startsWith('kubectl') || (request.options.fieldManager in ['kubectl-client-side-apply', 'kubectl'] && !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()))) && !(oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue())
  - name: cluster-service.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: kubernetes.io/cluster-service, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: owned
        expression: >-
          (oldObject.metadata.?labels[?'kubernetes.io/cluster-service'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && !(oldObject.metadata.?annotations[?'driftgate.io/keep'].hasValue() && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') != 'false' && !(has(request.dryRun) && request.dryRun) && has(request.options) && has(request.options.fieldManager) && (!request.options.fieldManager.startsWith('kubectl') || (request.options.fieldManager in ['kubectl-client-side-apply', 'kubectl'] && !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()))) && !(oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()) && !(oldObject.metadata.?labels[?'addonmanager.kubernetes.io/mode'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue())
  - name: drifted.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: driftgate.io/drifted, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: owned
        expression: >-
          (oldObject.metadata.?labels[?'driftgate.io/drifted'].hasValue()) && !(oldObject.metadata.?annotations[?'driftgate.io/keep'].hasValue() && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') != 'false' && !(has(request.dryRun) && request.dryRun) && has(request.options) && has(request.options.fieldManager) && (!request.options.fieldManager.startsWith('kubectl') || (request.options.fieldManager in ['kubectl-client-side-apply', 'kubectl'] && !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()))) && !(oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()) && !(oldObject.metadata.?labels[?'addonmanager.kubernetes.io/mode'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && !(oldObject.metadata.?labels[?'kubernetes.io/cluster-service'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue())
  - name: kept.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: driftgate.io/kept, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: may-undo-a-keep
        expression: >-
          (oldObject.metadata.?annotations[?'driftgate.io/keep'].hasValue() && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') != 'false' && !(has(request.dryRun) && request.dryRun) && has(request.options) && has(request.options.fieldManager) && (!request.options.fieldManager.startsWith('kubectl') || (request.options.fieldManager in ['kubectl-client-side-apply', 'kubectl'] && !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()))) && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') != ''
  - name: helm.kept.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/managed-by, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: may-undo-a-keep
        expression: >-
          (oldObject.metadata.?annotations[?'driftgate.io/keep'].hasValue() && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') != 'false' && !(has(request.dryRun) && request.dryRun) && has(request.options) && has(request.options.fieldManager) && (!request.options.fieldManager.startsWith('kubectl') || (request.options.fieldManager in ['kubectl-client-side-apply', 'kubectl'] && !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()))) && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') == '' && (oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue())
  - name: addon.kept.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: addonmanager.kubernetes.io/mode, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: may-undo-a-keep
        expression: >-
          (oldObject.metadata.?annotations[?'driftgate.io/keep'].hasValue() && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') != 'false' && !(has(request.dryRun) && request.dryRun) && has(request.options) && has(request.options.fieldManager) && (!request.options.fieldManager.startsWith('kubectl') || (request.options.fieldManager in ['kubectl-client-side-apply', 'kubectl'] && !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()))) && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') == '' && !(oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()) && (oldObject.metadata.?labels[?'addonmanager.kubernetes.io/mode'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue())
  - name: cluster-service.kept.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: kubernetes.io/cluster-service, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: may-undo-a-keep
        expression: >-
          (oldObject.metadata.?annotations[?'driftgate.io/keep'].hasValue() && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') != 'false' && !(has(request.dryRun) && request.dryRun) && has(request.options) && has(request.options.fieldManager) && (!request.options.fieldManager.startsWith('kubectl') || (request.options.fieldManager in ['kubectl-client-side-apply', 'kubectl'] && !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()))) && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') == '' && !(oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()) && !(oldObject.metadata.?labels[?'addonmanager.kubernetes.io/mode'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && (oldObject.metadata.?labels[?'kubernetes.io/cluster-service'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue())
  - name: drifted.kept.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Fail
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: driftgate.io/drifted, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: may-undo-a-keep
        expression: >-
          (oldObject.metadata.?annotations[?'driftgate.io/keep'].hasValue() && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') != 'false' && !(has(request.dryRun) && request.dryRun) && has(request.options) && has(request.options.fieldManager) && (!request.options.fieldManager.startsWith('kubectl') || (request.options.fieldManager in ['kubectl-client-side-apply', 'kubectl'] && !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()))) && oldObject.metadata.?labels[?'driftgate.io/kept'].orValue('') == '' && !(oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()) && !(oldObject.metadata.?labels[?'addonmanager.kubernetes.io/mode'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && !(oldObject.metadata.?labels[?'kubernetes.io/cluster-service'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && (oldObject.metadata.?labels[?'driftgate.io/drifted'].hasValue())
  # A Scale has no labels to select by.
  - name: scale.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [UPDATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*/scale"]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
  - name: releases.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 10
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [secrets, configmaps]}
    objectSelector:
      matchLabels: {owner: helm}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: not-an-object-of-a-release
        expression: >-
          oldObject == null || !oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()
---
# Source: driftgate/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: driftgate
  labels:
    app.kubernetes.io/name: driftgate
    app.kubernetes.io/version: "0.2.0"
  annotations:
    # Without this, AKS hides kube-system from the webhook.
    admissions.enforcer/disabled: "true"
    certificates.driftgate.io/mode: managed
webhooks:
  - name: helm.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: app.kubernetes.io/managed-by, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: owned
        expression: >-
          (oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue())
  - name: addon.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: addonmanager.kubernetes.io/mode, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: owned
        expression: >-
          (oldObject.metadata.?labels[?'addonmanager.kubernetes.io/mode'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && !(oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue())
  - name: cluster-service.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: kubernetes.io/cluster-service, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: owned
        expression: >-
          (oldObject.metadata.?labels[?'kubernetes.io/cluster-service'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && !(oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()) && !(oldObject.metadata.?labels[?'addonmanager.kubernetes.io/mode'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue())
  - name: drifted.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [DELETE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: driftgate.io/drifted, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: owned
        expression: >-
          (oldObject.metadata.?labels[?'driftgate.io/drifted'].hasValue()) && !(oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()) && !(oldObject.metadata.?labels[?'addonmanager.kubernetes.io/mode'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && !(oldObject.metadata.?labels[?'kubernetes.io/cluster-service'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue())
  - name: namespaces.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [namespaces]}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: unlocked-or-relabelled
        expression: >-
          oldObject == null ? object.metadata.?annotations[?'driftgate.io/unlock-until'].hasValue() :
          (object.metadata.?annotations[?'driftgate.io/unlock-until'] != oldObject.metadata.?annotations[?'driftgate.io/unlock-until'] || object.metadata.?labels != oldObject.metadata.?labels) && !(oldObject.metadata.?labels[?'app.kubernetes.io/managed-by'].hasValue() && oldObject.metadata.?annotations[?'meta.helm.sh/release-name'].hasValue()) && !(oldObject.metadata.?labels[?'addonmanager.kubernetes.io/mode'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && !(oldObject.metadata.?labels[?'kubernetes.io/cluster-service'].hasValue() && oldObject.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()) && !(oldObject.metadata.?labels[?'driftgate.io/drifted'].hasValue())
  # These only warn, and notice the addon manager: on each pass it tries to create its EnsureExists objects.
  - name: new-addon.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [CREATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: addonmanager.kubernetes.io/mode, operator: Exists}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: applied-or-ensured
        expression: >-
          object.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()
          || object.metadata.?labels[?'addonmanager.kubernetes.io/mode'].orValue('') == 'EnsureExists'
  - name: new-cluster-service.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [CREATE], apiGroups: ["*"], apiVersions: ["*"], resources: ["*"]}
    objectSelector:
      matchExpressions: [{key: kubernetes.io/cluster-service, operator: Exists}, {key: addonmanager.kubernetes.io/mode, operator: DoesNotExist}]
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: ["driftgate-system"]}
    matchConditions:
      - name: not-kubernetes-or-driftgate
        expression: >-
          !(request.userInfo.username in ["system:apiserver","system:kube-controller-manager","system:kube-scheduler","system:cloud-controller-manager","system:serviceaccount:driftgate-system:driftgate"] || request.userInfo.username.startsWith('system:node:')
          || request.userInfo.username.matches('^system:serviceaccount:kube-system:((attachdetach|certificate|clusterrole-aggregation|cronjob|daemon-set|deployment|device-taint-eviction|disruption|endpoint|endpointslice|endpointslicemirroring|ephemeral-volume|expand|job|namespace|node|pv-protection|pvc-protection|replicaset|replication|resource-claim|resourcequota|route|service|service-account|service-cidrs|statefulset|taint-eviction|ttl|ttl-after-finished|volumeattributesclass-protection)-controller|generic-garbage-collector|pod-garbage-collector|horizontal-pod-autoscaler|persistent-volume-binder|legacy-service-account-token-cleaner|root-ca-cert-publisher|bootstrap-signer|token-cleaner)$'))
      - name: not-driftgates-release
        expression: >-
          oldObject == null || oldObject.metadata.?annotations[?'meta.helm.sh/release-namespace'].orValue('') != 'driftgate-system'
      - name: applied-or-ensured
        expression: >-
          object.metadata.?annotations[?'kubectl.kubernetes.io/last-applied-configuration'].hasValue()
          || object.metadata.?labels[?'addonmanager.kubernetes.io/mode'].orValue('') == 'EnsureExists'
  # Never fails closed: replicas without a valid policy stay unready, and the fix must get through.
  - name: policy.driftgate.io
    admissionReviewVersions: [v1]
    sideEffects: NoneOnDryRun
    failurePolicy: Ignore
    timeoutSeconds: 3
    clientConfig:
      service: {name: driftgate, namespace: "driftgate-system", port: 443}
    rules:
      - {operations: [CREATE, UPDATE], apiGroups: [""], apiVersions: [v1], resources: [configmaps]}
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: "driftgate-system"}
    matchConditions:
      - name: the-policy
        expression: object.metadata.?name.orValue('') == 'driftgate-policy'
