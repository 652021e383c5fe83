agents: 3
masters:
  firstAddress: 127.255.255.5
api:
  address: 127.255.0.1
