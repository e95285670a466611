// The planted faults, as the kernel and its launcher know them. planted_faults.cpp describes each.
#pragma once

#include <cstdint>

namespace attest::builtin {

enum class Fault : uint32_t {
  None,

  BatchOffset32,
  HeadOffsetSigned32,
  RowOffset24,
  PageOffset32,
  AddressCarryLost,

  OutputWithQueryStrides,
  StatsAssumedPacked,
  ColumnStrideIgnored,
  ValuesThroughKeyTable,
  ValuesWithKeyHeads,
  RaggedMultiplierIgnored,
  QueryWrittenBack,

  EmptyRowNan,
  EmptyRowPlusInfinity,
  EmptySequenceSkipped,
  EmptySequenceSpins,
  SinkInPadRows,

  DefaultScale,
  ScaleSignLost,
  SinkIgnored,
  GridRoundedDown,
  PageSizeAsserted,

  LastKeyDropped,
  TailUnmasked,
  PadValuesLoaded,
  KeysReadPastEnd,
  GapRowsWritten,
  TailLdsUnwritten,

  WindowOffByOne,
  WrongAlignment,
  RightBoundDropped,
  DiagonalFromMaxima,
  FirstTileSkipped,

  NoBarrierAfterStaging,
  NoBarrierBeforeStaging,
  UnmatchedBarrier,
  GlobalLoadNotAwaited,
  LdsReadNotAwaited,
  SumUninitialised,
  ArrivalOrder,

  MaxStartsAtZero,
  MaxFromFirstTile,
  FiniteMask,

  OnePercentGain,
  AccumulateInBf16,
  StatsInBase2,
  BiasScaled,
};

inline constexpr uint32_t kRareFaults = 20;  // numbered from 1, in device/rare_faults.hpp

constexpr uint64_t bit_of(Fault fault) { return uint64_t{1} << static_cast<uint32_t>(fault); }

}  // namespace attest::builtin
