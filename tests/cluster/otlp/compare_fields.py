"""Usage: compare_fields.py DESCRIPTORS. Prints each field of otlp.proto that agrees with OTLP's."""

import sys
from pathlib import Path

from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.metrics.v1 import metrics_service_pb2 as service


def compare(own, official):
    for field in own.fields:
        other = official.fields_by_name[field.name]
        types = {field.type, other.type}
        assert (field.number, field.is_repeated) == (other.number, other.is_repeated), field.name
        assert len(types) == 1 or types == {field.TYPE_BYTES, field.TYPE_STRING}, field.name
        print(field.full_name)
        if field.message_type:
            compare(field.message_type, other.message_type)


pool = DescriptorPool()
pool.Add(FileDescriptorSet.FromString(Path(sys.argv[1]).read_bytes()).file[0])
for name, message in (("Request", service.ExportMetricsServiceRequest),
                      ("Response", service.ExportMetricsServiceResponse), ("Status", Status)):
    compare(pool.FindMessageTypeByName(f"otlp.{name}"), message.DESCRIPTOR)
