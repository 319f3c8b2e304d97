"""The three gRPC services, each method a line or two over the service layer."""

from expert_sdk.v1 import admin_pb2 as admin
from expert_sdk.v1 import registry_pb2 as registry
from expert_sdk.v1 import router_pb2 as router
from expert_sdk.v1.run_pb2 import Answer, Event
from router_service.api.edge import Context, Servicer, rpc, send
from router_service.service.call import Call
from router_service.service.intake import check_id


class RegistryServicer(Servicer):
    service = "expertrouter.v1.RegistryService"

    @rpc("expert")
    async def Heartbeat(
        self, request: registry.HeartbeatRequest, call: Call, _: Context
    ) -> registry.HeartbeatResponse:
        return await self.router.registry.heartbeat(request, call.identity)


class RouterServicer(Servicer):
    service = "expertrouter.v1.RouterService"

    @rpc("caller", admitted=True)
    async def Ask(self, request: router.AskRequest, call: Call, _: Context) -> router.AskResponse:
        response = router.AskResponse()
        # As an argument it would be serialised and parsed again, which is slow for a large answer.
        response.answer.CopyFrom(await self.router.asking.ask(request, call))
        return response

    @rpc("caller", admitted=True)
    async def AskStream(self, request: router.AskStreamRequest, call: Call, context: Context) -> None:
        async def deliver(event: Event) -> None:
            response = router.AskStreamResponse()
            response.event.CopyFrom(event)
            await send(context, response)

        self.check_reads(call.identity)
        await self.router.asking.ask(request.request, call, deliver)

    @rpc("caller", admitted=True)
    async def Explain(self, request: router.ExplainRequest, call: Call, _: Context) -> router.ExplainResponse:
        return await self.router.asking.explain(request, call)

    @rpc("caller")
    async def GetRun(self, request: router.GetRunRequest, call: Call, _: Context) -> router.GetRunResponse:
        return router.GetRunResponse(answer=await self.router.runs.get(request.run_id, call.identity))

    @rpc("caller")
    async def WatchRun(self, request: router.WatchRunRequest, call: Call, context: Context) -> None:
        async def deliver(answer: Answer) -> None:
            await send(context, router.WatchRunResponse(answer=answer))

        await self.router.runs.watch(request.run_id, call.identity, deliver)

    @rpc("caller")
    async def CancelRun(
        self, request: router.CancelRunRequest, call: Call, _: Context
    ) -> router.CancelRunResponse:
        return router.CancelRunResponse(answer=await self.router.runs.cancel(request.run_id, call.identity))

    @rpc("caller")
    async def SendFeedback(
        self, request: router.SendFeedbackRequest, call: Call, _: Context
    ) -> router.SendFeedbackResponse:
        await self.router.runs.send_feedback(request, call.identity)
        return router.SendFeedbackResponse()

    @rpc("caller")
    async def UpdatePreferences(
        self, request: router.UpdatePreferencesRequest, call: Call, _: Context
    ) -> router.UpdatePreferencesResponse:
        preferences = await self.router.memory.update_preferences(request, call.identity)
        return router.UpdatePreferencesResponse(preferences=preferences)

    @rpc("caller")
    async def GetPreferences(
        self, request: router.GetPreferencesRequest, call: Call, _: Context
    ) -> router.GetPreferencesResponse:
        check_id("caller", request.caller)
        preferences = await self.router.memory.get_preferences(
            request, call.identity.reading_as(request.caller)
        )
        return router.GetPreferencesResponse(preferences=preferences)


class AdminServicer(Servicer):
    service = "expertrouter.v1.AdminService"

    @rpc("operator")
    async def ListExperts(
        self, request: admin.ListExpertsRequest, call: Call, _: Context
    ) -> admin.ListExpertsResponse:
        return admin.ListExpertsResponse(experts=await self.router.operating.experts())

    @rpc("operator")
    async def UpdateExpert(
        self, request: admin.UpdateExpertRequest, call: Call, _: Context
    ) -> admin.UpdateExpertResponse:
        await self.router.operating.update_expert(request, call.identity)
        return admin.UpdateExpertResponse()

    @rpc("operator")
    async def RemoveExpert(
        self, request: admin.RemoveExpertRequest, call: Call, _: Context
    ) -> admin.RemoveExpertResponse:
        await self.router.operating.remove_expert(request.name, call.identity)
        return admin.RemoveExpertResponse()

    @rpc("operator")
    async def Teach(self, request: admin.TeachRequest, call: Call, _: Context) -> admin.TeachResponse:
        return admin.TeachResponse(lesson=await self.router.operating.teach(request, call.identity))

    @rpc("operator")
    async def ListLessons(
        self, request: admin.ListLessonsRequest, call: Call, _: Context
    ) -> admin.ListLessonsResponse:
        return admin.ListLessonsResponse(lessons=await self.router.operating.lessons())

    @rpc("operator")
    async def RemoveLesson(
        self, request: admin.RemoveLessonRequest, call: Call, _: Context
    ) -> admin.RemoveLessonResponse:
        await self.router.operating.remove_lesson(request.id, call.identity)
        return admin.RemoveLessonResponse()

    @rpc("operator")
    async def ListRuns(
        self, request: admin.ListRunsRequest, call: Call, _: Context
    ) -> admin.ListRunsResponse:
        return admin.ListRunsResponse(runs=await self.router.runs.search(request))

    @rpc("operator")
    async def ReplayRun(
        self, request: admin.ReplayRunRequest, call: Call, _: Context
    ) -> admin.ReplayRunResponse:
        return await self.router.runs.replay(request.run_id, call)

    @rpc("operator")
    async def Decide(self, request: admin.DecideRequest, call: Call, _: Context) -> admin.DecideResponse:
        return admin.DecideResponse(answer=await self.router.runs.decide(request, call.identity))

    @rpc("operator")
    async def ListRollouts(
        self, request: admin.ListRolloutsRequest, call: Call, _: Context
    ) -> admin.ListRolloutsResponse:
        return admin.ListRolloutsResponse(rollouts=await self.router.operating.rollouts())

    @rpc("operator")
    async def UpdateRollout(
        self, request: admin.UpdateRolloutRequest, call: Call, _: Context
    ) -> admin.UpdateRolloutResponse:
        return admin.UpdateRolloutResponse(
            rollout=await self.router.operating.update_rollout(request, call.identity)
        )
