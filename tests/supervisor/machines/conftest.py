from tests.supervisor.gate.conftest import gate as gate
