"""Write experts for Expert Router, and call it.

Names load on first use, so a program pays only for the side that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from expert_sdk.answer import Answer as Answer
    from expert_sdk.answer import Approval as Approval
    from expert_sdk.answer import Attempt as Attempt
    from expert_sdk.answer import Explanation as Explanation
    from expert_sdk.answer import Status as Status
    from expert_sdk.answer import Step as Step
    from expert_sdk.answer import StepStatus as StepStatus
    from expert_sdk.answer import Tier as Tier
    from expert_sdk.async_client import AsyncClient as AsyncClient
    from expert_sdk.calls import Feedback as Feedback
    from expert_sdk.calls import PlannedStep as PlannedStep
    from expert_sdk.card import AnswerRules as AnswerRules
    from expert_sdk.card import Card as Card
    from expert_sdk.client import Client as Client
    from expert_sdk.declaration import Expert as Expert
    from expert_sdk.declaration import expert as expert
    from expert_sdk.errors import RouterError as RouterError
    from expert_sdk.events import AnswerEvent as AnswerEvent
    from expert_sdk.events import DecisionEvent as DecisionEvent
    from expert_sdk.events import Event as Event
    from expert_sdk.events import PlanEvent as PlanEvent
    from expert_sdk.events import RetryEvent as RetryEvent
    from expert_sdk.events import StepEndEvent as StepEndEvent
    from expert_sdk.events import StepStartEvent as StepStartEvent
    from expert_sdk.events import TextEvent as TextEvent
    from expert_sdk.process import serve as serve
    from expert_sdk.result import BadInput as BadInput
    from expert_sdk.result import Busy as Busy
    from expert_sdk.result import Declined as Declined
    from expert_sdk.result import Need as Need
    from expert_sdk.result import Result as Result
    from expert_sdk.runnables import from_runnable as from_runnable
    from expert_sdk.server import ExpertServer as ExpertServer
    from expert_sdk.task import Finding as Finding
    from expert_sdk.task import Task as Task
    from expert_sdk.task import Turn as Turn
    from expert_sdk.tls import TlsFiles as TlsFiles
else:
    _NAMES = {
        "answer": "Answer Approval Attempt Explanation Status Step StepStatus Tier",
        "async_client": "AsyncClient",
        "calls": "Feedback PlannedStep",
        "card": "AnswerRules Card",
        "client": "Client",
        "declaration": "Expert expert",
        "errors": "RouterError",
        "events": "Event AnswerEvent DecisionEvent PlanEvent RetryEvent "
        "StepEndEvent StepStartEvent TextEvent",
        "process": "serve",
        "result": "BadInput Busy Declined Need Result",
        "runnables": "from_runnable",
        "server": "ExpertServer",
        "task": "Finding Task Turn",
        "tls": "TlsFiles",
    }
    _MODULE_OF = {name: module for module, names in _NAMES.items() for name in names.split()}
    __all__ = sorted(_MODULE_OF)

    def __getattr__(name):
        if name not in _MODULE_OF:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
        return value

    def __dir__():
        return __all__
