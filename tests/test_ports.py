import socket

from jobworker.simulators.ports import free_port


def test_a_free_port_goes_only_to_the_server_that_names_it():
    ports = {free_port() for _ in range(50)}
    assert len(ports) == 50

    # Had they merely been closed, about twenty of these would get one of them.
    for _ in range(3000):
        with socket.create_server(("127.0.0.1", 0)) as other:
            assert other.getsockname()[1] not in ports

    for port in ports:
        socket.create_server(("127.0.0.1", port)).close()
