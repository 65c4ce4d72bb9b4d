"""CQL to exactly one node, on the driver's codec alone: no discovery, no pool, no threads."""

import asyncio
import io
import re
import struct
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from enum import IntEnum
from typing import Any, NamedTuple

from cassandra import cqltypes, protocol

from shared.api.addresses import host_and_port
from shared.api.tls import ANY_MEMBER
from shared.cql.credentials import Credentials
from shared.cql.tls import ClientTls, context_for

PROTOCOL = 4
CONNECT_SECONDS = 5.0
REQUEST_SECONDS = 30.0
LOGIN_SECONDS = 15.0
PAGE_ROWS = 1000

_HEADER = struct.Struct(">BBhBI")  # version, flags, stream, opcode, length
_LARGEST_FRAME = 256 * 2**20
_SKIMMED_AT_ONCE = 2**20  # bytes; the description of a page's columns must fit
# "Unable to perform authentication" has the same error code, and means that roles were unreadable.
_JUDGED = re.compile(
    r"Provided username .* and/or password are incorrect|.* is not permitted to log in"
    r"|(Password|Authentication ID) must not be null",
    re.DOTALL,
)
_PASSWORD = re.compile(r"\bPASSWORD\s*=?\s*'((?:[^']|'')+)'", re.IGNORECASE)


class Consistency(IntEnum):
    ONE = 1
    QUORUM = 4
    ALL = 5
    LOCAL_QUORUM = 6
    EACH_QUORUM = 7
    SERIAL = 8
    LOCAL_ONE = 10


class ErrorCode(IntEnum):
    BAD_CREDENTIALS = 0x0100
    UNAVAILABLE = 0x1000
    OVERLOADED = 0x1001
    SYNTAX = 0x2000
    UNAUTHORIZED = 0x2100
    INVALID = 0x2200
    CONFIGURATION = 0x2300


class CqlError(Exception):
    """Cassandra's refusal, with its `code`; or, with none, a request whose outcome is unknown."""

    def __init__(self, message: str, code: int | None = None) -> None:
        super().__init__(message)
        self.code = code


class LoginRefused(CqlError):
    """Cassandra judged the credentials, and said no."""


class Page(NamedTuple):
    rows: int
    size: int  # bytes
    state: bytes | None  # where the next page begins, if there is one


class _Skimmed(protocol.ResultMessage):  # type: ignore[misc]
    """Without the underscore, the codec would register this class for every result."""

    @classmethod
    def read_type(cls, head: io.BytesIO, user_types: Any) -> Any:
        """Takes a custom type for bytes, since the codec cannot parse a vector of a user's type."""
        start = head.tell()
        if protocol.read_short(head) == 0:
            protocol.read_string(head)
            return cqltypes.BytesType
        head.seek(start)
        return super().read_type(head, user_types)


class Cql:
    """One connection. Requests take turns."""

    def __init__(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, address: str
    ) -> None:
        self._reader = reader
        self._writer = writer
        self._address = address
        self._turn = asyncio.Lock()
        self.role: str | None = None  # who is logged in

    async def execute(
        self,
        text: str,
        *,
        consistency: Consistency = Consistency.LOCAL_ONE,
        timeout: float = REQUEST_SECONDS,
    ) -> list[dict[str, Any]]:
        """All rows at once, unpaged."""
        return _rows(await self._query(protocol.QueryMessage(text, int(consistency)), timeout))

    async def scan(self, text: str, *, consistency: Consistency) -> AsyncIterator[dict[str, Any]]:
        """The rows of a table of any size, a page at a time."""
        state = None
        while True:
            query = protocol.QueryMessage(
                text, int(consistency), fetch_size=PAGE_ROWS, paging_state=state
            )
            page = await self._query(query, REQUEST_SECONDS)
            for row in _rows(page):
                yield row
            if not (state := page.paging_state):
                return

    async def skim(
        self, text: str, *, consistency: Consistency, rows: int, state: bytes | None
    ) -> Page:
        """Receives one page and decodes no value, so it takes the same memory whatever they are."""
        query = protocol.QueryMessage(text, int(consistency), fetch_size=rows, paging_state=state)
        answer = await self._exchange(query, REQUEST_SECONDS, skim=True)
        if isinstance(answer, protocol.ErrorMessage):
            raise _refusal(answer, text)
        if not isinstance(answer, Page):
            raise CqlError(f"{self._address} answered a query with {answer.name}")
        return answer

    async def _query(self, message: Any, timeout: float) -> Any:
        answer = await self._exchange(message, timeout)
        if isinstance(answer, protocol.ErrorMessage):
            raise _refusal(answer, message.query)
        if not isinstance(answer, protocol.ResultMessage):
            raise CqlError(f"{self._address} answered a query with {answer.name}")
        return answer

    async def _log_in(self, credentials: Credentials | None) -> None:
        answer = await self._exchange(protocol.StartupMessage("3.0.0", {}), LOGIN_SECONDS)
        if isinstance(answer, protocol.AuthenticateMessage):
            if credentials is None:
                raise LoginRefused(f"{self._address} asks for a password")
            if "\0" in credentials.username + credentials.password:
                raise CqlError("a role's name and password cannot hold a NUL character")
            token = f"\0{credentials.username}\0{credentials.password}".encode()
            answer = await self._exchange(protocol.AuthResponseMessage(token), LOGIN_SECONDS)
            self.role = credentials.username
        if isinstance(answer, protocol.ErrorMessage):
            raise _refusal(answer, "")
        if not isinstance(answer, protocol.ReadyMessage | protocol.AuthSuccessMessage):
            raise CqlError(f"{self._address} answered a login with {answer.name}")

    async def _exchange(self, message: Any, timeout: float, skim: bool = False) -> Any:
        frame = protocol.ProtocolHandler.encode_message(message, 0, PROTOCOL, None, False)
        async with self._turn:
            if self._writer.is_closing():
                raise CqlError(f"the connection to {self._address} is closed")
            answer = None
            try:
                async with asyncio.timeout(timeout):
                    self._writer.write(frame)
                    answer = await self._receive(skim)
            except TimeoutError:
                raise CqlError(f"{self._address} did not answer in {timeout:g} s") from None
            except (OSError, EOFError):
                raise CqlError(f"{self._address} closed the connection") from None
            finally:
                if answer is None:  # or a late answer would be taken for the next request's
                    self._writer.transport.abort()
            return answer

    async def _receive(self, skim: bool) -> Any:
        header = await self._reader.readexactly(_HEADER.size)
        version, flags, stream, opcode, length = _HEADER.unpack(header)
        if version != 0x80 | PROTOCOL or length > _LARGEST_FRAME:
            raise CqlError(f"{self._address} does not speak CQL protocol {PROTOCOL}")
        skim = skim and opcode == protocol.ResultMessage.opcode
        body = await self._reader.readexactly(min(length, _SKIMMED_AT_ONCE) if skim else length)
        for left in range(length - len(body), 0, -_SKIMMED_AT_ONCE):
            await self._reader.readexactly(min(left, _SKIMMED_AT_ONCE))
        try:
            if skim:
                return _page(io.BytesIO(body), flags, length)
            return protocol.ProtocolHandler.decode_message(
                PROTOCOL, {}, stream, flags, opcode, body, None, None
            )
        except Exception as error:  # the codec has no error class of its own
            kind = type(error).__name__
            raise CqlError(f"the answer of {self._address} cannot be read ({kind})") from None


@asynccontextmanager
async def connect(
    host: str, port: int, credentials: Credentials | None, ca: ClientTls | str | None = None
) -> AsyncIterator[Cql]:
    """Over TLS if `ca`, the ring's authorities and perhaps a client's certificate, is given."""
    address = host_and_port(host, port)
    try:
        async with asyncio.timeout(CONNECT_SECONDS):
            reader, writer = await asyncio.open_connection(
                host,
                port,
                ssl=context_for(ca) if ca else None,
                server_hostname=ANY_MEMBER if ca else None,
            )
    except TimeoutError:
        raise CqlError(f"cannot connect to {address}: timed out") from None
    except OSError as error:
        cause = error.strerror or str(error) or "the connection was closed"
        raise CqlError(f"cannot connect to {address}: {cause}") from None
    try:
        cql = Cql(reader, writer, address)
        await cql._log_in(credentials)
        yield cql
    finally:
        writer.close()


def _rows(result: Any) -> list[dict[str, Any]]:
    return [dict(zip(result.column_names, row, strict=True)) for row in result.parsed_rows or ()]


def _page(head: io.BytesIO, flags: int, size: int) -> Page:
    """No compression is agreed at the start, and a frame has a trace's ID only on request."""
    if flags & protocol.WARNING_FLAG:
        protocol.read_stringlist(head)
    if flags & protocol.CUSTOM_PAYLOAD_FLAG:  # a query handler of the image's may add one
        protocol.read_bytesmap(head)
    result = _Skimmed(protocol.read_int(head))
    if result.kind != protocol.RESULT_KIND_ROWS:
        raise ValueError("no rows")
    result.recv_results_metadata(head, {})
    return Page(protocol.read_int(head), size, result.paging_state)


def _refusal(answer: Any, statement: str) -> CqlError:
    code, message = answer.code, answer.message
    if code in (ErrorCode.BAD_CREDENTIALS, ErrorCode.UNAUTHORIZED) and _JUDGED.fullmatch(message):
        return LoginRefused(message, code)
    if code == ErrorCode.SYNTAX and "PASSWORD" in statement.upper():
        # The parser quotes fragments, which no search for the whole password would find.
        return CqlError("syntax error in a statement that holds a password", code)
    for literal in _PASSWORD.findall(statement):
        message = message.replace(literal, "***").replace(literal.replace("''", "'"), "***")
    return CqlError(message, code)
