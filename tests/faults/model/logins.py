"""Cassandra's roles and their passwords, in place of the observer's questions over CQL."""

from services.cassandra.clients.statements import DEFAULT_SUPERUSER
from services.cassandra.model import commands
from services.cassandra.model.ring import Login
from services.cassandra.model.snapshot import CqlFacts, OwnRoles
from services.cassandra.observe.own_roles import role_id
from shared.api.objects import name_of


class Logins:
    def __init__(self, cassandra):
        self._cassandra = cassandra
        self.passwords = {}  # by role
        self.admin = None  # as in the real probes, a login that works outlasts its Secret
        self.operator = self.superuser = None  # as their Secrets last had them

    def accepts(self, login):
        if login == DEFAULT_SUPERUSER:
            return self._cassandra.default_login
        return login is not None and self.passwords.get(login.username) == login.password

    def carry_out(self, command):
        match command:
            case commands.CreateOperatorRole() if self.operator:
                self.passwords[self.operator.username] = self.operator.password
            case commands.CreateSuperuser() if self.superuser:
                self.passwords[self.superuser.username] = self.superuser.password
            case commands.DisableFormerSuperuser(_, former):
                self.passwords = {k: v for k, v in self.passwords.items() if role_id(k) != former}

    async def facts(self, access, record, serving, views):
        cassandra, contacts = self._cassandra, list(map(name_of, serving))
        self.operator, self.superuser = access.logins.operator, access.logins.superuser.meant
        candidates = (self.operator, self.admin, self.superuser, DEFAULT_SUPERUSER)
        self.admin = next(filter(self.accepts, candidates), None)
        tokens = {host_id: each.tokens for host_id, each in cassandra.members.items()}
        if self.admin is None or not contacts:
            return CqlFacts(tokens=tokens, logins=dict.fromkeys(contacts, Login.REFUSED))
        known = record.superuser.roles if record.superuser else ()
        default = Login.ACCEPTED if cassandra.default_login else Login.REFUSED
        roles = OwnRoles(
            operator_in_order=self.accepts(self.operator),
            superuser=role_id(self.superuser.username) if self.superuser else None,
            superuser_in_order=self.accepts(self.superuser),
            default_logs_in=cassandra.default_login,
            superuser_problem=access.logins.superuser.problem,
            enabled=frozenset(known) & set(map(role_id, self.passwords)),
        )
        return CqlFacts(
            keyspaces=dict(cassandra.keyspaces),
            tokens=tokens,
            logins=dict.fromkeys(contacts, Login.ACCEPTED),
            default_superuser=dict.fromkeys(contacts, default),
            as_operator=self.admin == self.operator,
            roles=roles,
        )

    def close(self):
        pass
