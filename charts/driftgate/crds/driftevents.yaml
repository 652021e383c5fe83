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
