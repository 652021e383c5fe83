apiVersion: v2
name: cluster
version: 0.12.0
