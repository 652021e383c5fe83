apiVersion: v2
name: driftgate
description: Warns about, blocks or records out-of-band edits to objects that Helm or the addon manager owns
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
