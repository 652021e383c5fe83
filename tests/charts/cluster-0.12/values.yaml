agents: 3
masters:
  firstAddress: 127.240.255.5
api:
  address: 127.240.0.1
