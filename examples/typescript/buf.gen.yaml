version: v2
inputs:
  - directory: ../../protos
plugins:
  - local: protoc-gen-ts_proto
    out: src/gen
    strategy: all
    opt: [outputServices=grpc-js, outputJsonMethods=false, importSuffix=.js]
