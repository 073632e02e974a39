// Generated from external_processor.proto by scripts/proto-types.ts. Do not edit.
// X is a message as it is written. DecodedX is what protobufjs reads, with zero values filled in.
export interface ProcessingRequest { readonly requestHeaders?: RequestHeaders; readonly responseHeaders?: HttpHeaders; readonly responseBody?: HttpBody; readonly responseTrailers?: HttpTrailers; readonly metadataContext?: Metadata; readonly attributes?: Readonly<Record<string, Struct>> }
export interface DecodedProcessingRequest { readonly requestHeaders: DecodedRequestHeaders | null; readonly responseHeaders: DecodedHttpHeaders | null; readonly responseBody: DecodedHttpBody | null; readonly responseTrailers: DecodedHttpTrailers | null; readonly metadataContext: DecodedMetadata | null; readonly attributes: Readonly<Record<string, DecodedStruct>> }
export interface RequestHeaders {  }
export interface DecodedRequestHeaders {  }
export interface HttpHeaders { readonly headers?: HeaderMap; readonly endOfStream?: boolean }
export interface DecodedHttpHeaders { readonly headers: DecodedHeaderMap | null; readonly endOfStream: boolean }
export interface HttpBody { readonly body?: Uint8Array; readonly endOfStream?: boolean }
export interface DecodedHttpBody { readonly body: Buffer; readonly endOfStream: boolean }
export interface HttpTrailers {  }
export interface DecodedHttpTrailers {  }
export interface HeaderMap { readonly headers?: readonly HeaderValue[] }
export interface DecodedHeaderMap { readonly headers: readonly DecodedHeaderValue[] }
export interface HeaderValue { readonly key?: string; readonly rawValue?: string }
export interface DecodedHeaderValue { readonly key: string; readonly rawValue: string }
export interface Metadata { readonly filterMetadata?: Readonly<Record<string, Struct>> }
export interface DecodedMetadata { readonly filterMetadata: Readonly<Record<string, DecodedStruct>> }
export interface ProcessingResponse { readonly requestHeaders?: HeadersResponse; readonly responseHeaders?: HeadersResponse; readonly responseBody?: BodyResponse; readonly responseTrailers?: TrailersResponse; readonly immediateResponse?: ImmediateResponse; readonly modeOverride?: ProcessingMode }
export interface DecodedProcessingResponse { readonly requestHeaders: DecodedHeadersResponse | null; readonly responseHeaders: DecodedHeadersResponse | null; readonly responseBody: DecodedBodyResponse | null; readonly responseTrailers: DecodedTrailersResponse | null; readonly immediateResponse: DecodedImmediateResponse | null; readonly modeOverride: DecodedProcessingMode | null }
export interface HeadersResponse { readonly response?: CommonResponse }
export interface DecodedHeadersResponse { readonly response: DecodedCommonResponse | null }
export interface BodyResponse { readonly response?: CommonResponse }
export interface DecodedBodyResponse { readonly response: DecodedCommonResponse | null }
export interface TrailersResponse {  }
export interface DecodedTrailersResponse {  }
export interface CommonResponse { readonly headerMutation?: HeaderMutation; readonly bodyMutation?: BodyMutation }
export interface DecodedCommonResponse { readonly headerMutation: DecodedHeaderMutation | null; readonly bodyMutation: DecodedBodyMutation | null }
export interface HeaderMutation { readonly setHeaders?: readonly HeaderValueOption[]; readonly removeHeaders?: readonly string[] }
export interface DecodedHeaderMutation { readonly setHeaders: readonly DecodedHeaderValueOption[]; readonly removeHeaders: readonly string[] }
export interface HeaderValueOption { readonly header?: HeaderValue }
export interface DecodedHeaderValueOption { readonly header: DecodedHeaderValue | null }
export interface BodyMutation { readonly streamedResponse?: HttpBody }
export interface DecodedBodyMutation { readonly streamedResponse: DecodedHttpBody | null }
export interface ImmediateResponse { readonly status?: HttpStatus; readonly headers?: HeaderMutation; readonly body?: Uint8Array; readonly details?: string }
export interface DecodedImmediateResponse { readonly status: DecodedHttpStatus | null; readonly headers: DecodedHeaderMutation | null; readonly body: Buffer; readonly details: string }
export interface HttpStatus { readonly code?: number }
export interface DecodedHttpStatus { readonly code: number }
export interface ProcessingMode { readonly responseHeaderMode?: number; readonly responseBodyMode?: number; readonly responseTrailerMode?: number }
export interface DecodedProcessingMode { readonly responseHeaderMode: number; readonly responseBodyMode: number; readonly responseTrailerMode: number }
export interface Struct { readonly fields?: Readonly<Record<string, Value>> }
export interface DecodedStruct { readonly fields: Readonly<Record<string, DecodedValue>> }
export interface Value { readonly nullValue?: number; readonly numberValue?: number; readonly stringValue?: string; readonly boolValue?: boolean; readonly structValue?: Struct; readonly listValue?: ListValue }
export interface DecodedValue { readonly nullValue: number | null; readonly numberValue: number | null; readonly stringValue: string | null; readonly boolValue: boolean | null; readonly structValue: DecodedStruct | null; readonly listValue: DecodedListValue | null }
export interface ListValue { readonly values?: readonly Value[] }
export interface DecodedListValue { readonly values: readonly DecodedValue[] }
