"""The services of Alibaba Cloud PAI on loopback."""
