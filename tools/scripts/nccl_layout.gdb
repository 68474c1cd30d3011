# Prints what tests need to know of NCCL's types, a line each:
#
#   TYPE SIZE
#   TYPE.FIELD OFFSET SHAPE
#   ENUMERATOR VALUE
#
# A shape is p for a pointer, f for a float, or else a size. A function's lists its arguments.
python
import gdb

SOURCES = {
    "coll_net.cc": """ncclComm ncclProxyState ncclProxyArgs ncclProxySubArgs ncclProxyConnection
        ncclCollNetSharedRes ncclTransport ncclTransportComm ncclConnect ncclConnFifo ncclSendMem
        ncclRecvMem setupReq sendResources recvResources collNetConnectArgs
        ncclNet_v8_t ncclNet_v9_t ncclNet_v10_t ncclNet_v11_t ncclCollNet_v8_t ncclCollNet_v11_t
        ncclNetProperties_v8_t ncclNetProperties_v9_t ncclNetProperties_v10_t
        ncclNetProperties_v11_t ncclNetVDeviceProps_v11_t ncclNetCommConfig_v11_t
        ncclResult_t ncclDataType_t ncclRedOp_t ncclFunc_t ncclDebugLogLevel ncclProxyOpState""",
    "tuner_v2.cc": "ncclTuner_v2_t ncclTuner_v5_t",
    "tuner_v3.cc": "ncclTuner_v3_t",
    "tuner_v4.cc": "ncclTuner_v4_t",
}

def shape(kind, is_field=False):
    kind = kind.strip_typedefs()
    if kind.code != gdb.TYPE_CODE_PTR:
        return "f" if kind.code == gdb.TYPE_CODE_FLT else str(kind.sizeof)
    target = kind.target().strip_typedefs()
    if is_field and target.code == gdb.TYPE_CODE_FUNC:
        return "(" + ",".join(shape(argument.type) for argument in target.fields()) + ")"
    return "p"

def show_fields(name, kind, start=0):
    for field in kind.strip_typedefs().fields():
        if not hasattr(field, "bitpos"):
            continue
        offset = start + field.bitpos // 8
        if field.name:
            print(f"{name}.{field.name} {offset} {shape(field.type, is_field=True)}")
        else:
            show_fields(name, field.type, offset)

for source, names in SOURCES.items():
    block = gdb.decode_line(f"{source}:1")[1][0].symtab.static_block()
    for name in names.split():
        kind = gdb.lookup_type(name, block).strip_typedefs()
        if kind.code == gdb.TYPE_CODE_ENUM:
            for field in kind.fields():
                print(field.name, field.enumval)
        else:
            print(name, kind.sizeof)
            show_fields(name, kind)
end
