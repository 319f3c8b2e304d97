import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

from tests.support.processes import free_port


async def test_health_is_served_on_the_main_and_the_probe_address(cluster):
    probe = f"127.0.0.1:{free_port()}"
    router = await cluster.router(probe_listen=probe)

    for address in (router.address, probe):
        async with grpc.aio.insecure_channel(address) as channel:
            for service in ("", "expertrouter.v1.RouterService"):
                reply = await health_pb2_grpc.HealthStub(channel).Check(
                    health_pb2.HealthCheckRequest(service=service)
                )
                assert reply.status == reply.SERVING


async def test_reflection_lists_the_services(cluster):
    router = await cluster.router()

    async with grpc.aio.insecure_channel(router.address) as channel:
        question = reflection_pb2.ServerReflectionRequest(list_services="")
        [reply] = [
            each
            async for each in reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(
                [question]
            )
        ]

    listed = {service.name for service in reply.list_services_response.service}
    assert listed >= {f"expertrouter.v1.{name}Service" for name in ("Router", "Registry", "Admin")}
