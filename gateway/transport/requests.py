"""The shape of a request, which every transport shares."""

from muster.gateway.execution.operations import Request
from muster.model.errors import Fault, FaultCode


def parse_request(sent: object, size: int) -> Request:
    if not isinstance(sent, dict):
        raise Fault(FaultCode.INVALID_INPUT, "A request is a JSON object with a `query`.")
    query, name = sent.get("query"), sent.get("operationName")
    variables, extensions = sent.get("variables"), sent.get("extensions")
    if not isinstance(query, str):
        if isinstance(extensions, dict) and "persistedQuery" in extensions:
            # On these very words, Apollo's and urql's clients send the document from then on.
            raise Fault(FaultCode.INVALID_INPUT, "PersistedQueryNotSupported")
        raise Fault(FaultCode.INVALID_INPUT, "`query` must be a string that holds the GraphQL document.")
    if not (name is None or isinstance(name, str)):
        raise Fault(FaultCode.INVALID_INPUT, "`operationName` must be a string.")
    if not (variables is None or isinstance(variables, dict)):
        raise Fault(FaultCode.INVALID_INPUT, "`variables` must be a JSON object.")
    if not (extensions is None or isinstance(extensions, dict)):
        raise Fault(FaultCode.INVALID_INPUT, "`extensions` must be a JSON object.")
    return Request(query, variables, name, size)
