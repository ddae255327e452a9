"""What a shipment would change."""

from devspace.supervisor.gate.preview import preview_shipment
