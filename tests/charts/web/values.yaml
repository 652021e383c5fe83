replicas: 1
image: web:1
level: info
config:
  color: blue
  size: small
widget:
  color: blue
  size: 1
# More objects, as YAML text.
extra: ""
