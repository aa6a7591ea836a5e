"""The root fields for webhooks."""

from typing import Annotated

import strawberry

from muster.fleet.webhooks import edit
from muster.model import webhooks as model
from muster.model.callers import Scope
from muster.resolvers.context import Info, allowed
from muster.resolvers.fields import refusable
from muster.schema.common import NameInput
from muster.schema.declarations import PERSONAL, argument, resolved
from muster.schema.webhooks import PutWebhookInput, Webhook, WebhookPayload


@strawberry.type
class WebhookQuery:
    @resolved(list[Webhook], "The caller's own webhooks, by name. MODERATE sees all.", metadata=PERSONAL)
    async def webhooks(self, info: Info) -> list[model.Webhook]:
        context = allowed(info, Scope.READ)
        return await edit.list_webhooks(context.fleet, context.caller)


@strawberry.type
class WebhookMutation:
    @refusable(
        WebhookPayload,
        "Makes a webhook, or changes the caller's own. Needs DISPATCH or MODERATE, which may pause any.",
    )
    async def put_webhook(
        self, info: Info, input: Annotated[PutWebhookInput, argument("The webhook.")]
    ) -> WebhookPayload:
        context = allowed(info, Scope.DISPATCH, Scope.MODERATE)
        put = await edit.put_webhook(context.fleet, context.caller, input.to_model(), context.check_stream)
        return WebhookPayload(webhook=put.webhook, secret=put.secret)

    @refusable(WebhookPayload, "Deletes a webhook. Needs its owner, with DISPATCH. Or MODERATE.")
    async def delete_webhook(
        self, info: Info, input: Annotated[NameInput, argument("The webhook.")]
    ) -> WebhookPayload:
        context = allowed(info, Scope.DISPATCH, Scope.MODERATE)
        return WebhookPayload(webhook=await edit.delete_webhook(context.fleet, context.caller, input.name))
