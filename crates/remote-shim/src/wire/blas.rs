//! The routines of cuBLAS that are passed on, in one list that both ends build their halves from.
//!
//! Each end gives the arguments' types its own meaning: `Device` is an address on the GPU, `Scalar`
//! and `Answer` are a factor and a result that follow the pointer mode, `Data` is a `cudaDataType`,
//! `Scale` is a factor whose size the `Compute` type sets, and `DeviceAnswer` is a result that is
//! passed on only in the device's pointer mode.

/// Passes every routine, without its leading handle, to the macro `$then`.
#[macro_export]
macro_rules! blas_routines {
    ($then:ident) => {
        $crate::blas_routines! { $then;
            plain {
                fn cublasSetMathMode(mode: i32);
                fn cublasSetAtomicsMode(mode: i32);
                fn cublasSetWorkspace_v2(workspace: Device, bytes: u64);
                fn cublasGemmEx(
                    transa: i32, transb: i32, m: i32, n: i32, k: i32, alpha: Scale,
                    a: Device, a_type: Data, lda: i32, b: Device, b_type: Data, ldb: i32,
                    beta: Scale, c: Device, c_type: Data, ldc: i32, compute: Compute, algo: i32
                );
                fn cublasSgemmEx(
                    transa: i32, transb: i32, m: i32, n: i32, k: i32, alpha: Scalar<f32>,
                    a: Device, a_type: Data, lda: i32, b: Device, b_type: Data, ldb: i32,
                    beta: Scalar<f32>, c: Device, c_type: Data, ldc: i32
                );
                fn cublasDotEx(
                    n: i32, x: Device, x_type: Data, incx: i32, y: Device, y_type: Data, incy: i32,
                    result: DeviceAnswer, result_type: Data, execution_type: Data
                );
                fn cublasGemmStridedBatchedEx(
                    transa: i32, transb: i32, m: i32, n: i32, k: i32, alpha: Scale,
                    a: Device, a_type: Data, lda: i32, stride_a: i64,
                    b: Device, b_type: Data, ldb: i32, stride_b: i64, beta: Scale,
                    c: Device, c_type: Data, ldc: i32, stride_c: i64,
                    batch: i32, compute: Compute, algo: i32
                );
            }
            real {
                cublasSgemm_v2 cublasDgemm_v2(
                    transa: i32, transb: i32, m: i32, n: i32, k: i32, alpha: Scalar<T>,
                    a: Device, lda: i32, b: Device, ldb: i32, beta: Scalar<T>, c: Device, ldc: i32
                );
                cublasSgemmStridedBatched cublasDgemmStridedBatched(
                    transa: i32, transb: i32, m: i32, n: i32, k: i32, alpha: Scalar<T>,
                    a: Device, lda: i32, stride_a: i64, b: Device, ldb: i32, stride_b: i64,
                    beta: Scalar<T>, c: Device, ldc: i32, stride_c: i64, batch: i32
                );
                cublasSgemmBatched cublasDgemmBatched(
                    transa: i32, transb: i32, m: i32, n: i32, k: i32, alpha: Scalar<T>,
                    a: Device, lda: i32, b: Device, ldb: i32, beta: Scalar<T>, c: Device, ldc: i32,
                    batch: i32
                );
                cublasSgeam cublasDgeam(
                    transa: i32, transb: i32, m: i32, n: i32, alpha: Scalar<T>, a: Device, lda: i32,
                    beta: Scalar<T>, b: Device, ldb: i32, c: Device, ldc: i32
                );
                cublasSsyrk_v2 cublasDsyrk_v2(
                    uplo: i32, trans: i32, n: i32, k: i32, alpha: Scalar<T>, a: Device, lda: i32,
                    beta: Scalar<T>, c: Device, ldc: i32
                );
                cublasStrsm_v2 cublasDtrsm_v2(
                    side: i32, uplo: i32, trans: i32, diag: i32, m: i32, n: i32, alpha: Scalar<T>,
                    a: Device, lda: i32, b: Device, ldb: i32
                );
                cublasStrsmBatched cublasDtrsmBatched(
                    side: i32, uplo: i32, trans: i32, diag: i32, m: i32, n: i32, alpha: Scalar<T>,
                    a: Device, lda: i32, b: Device, ldb: i32, batch: i32
                );
                cublasSgemv_v2 cublasDgemv_v2(
                    trans: i32, m: i32, n: i32, alpha: Scalar<T>, a: Device, lda: i32,
                    x: Device, incx: i32, beta: Scalar<T>, y: Device, incy: i32
                );
                cublasSger_v2 cublasDger_v2(
                    m: i32, n: i32, alpha: Scalar<T>, x: Device, incx: i32, y: Device, incy: i32,
                    a: Device, lda: i32
                );
                cublasSaxpy_v2 cublasDaxpy_v2(
                    n: i32, alpha: Scalar<T>, x: Device, incx: i32, y: Device, incy: i32
                );
                cublasSscal_v2 cublasDscal_v2(n: i32, alpha: Scalar<T>, x: Device, incx: i32);
                cublasScopy_v2 cublasDcopy_v2(n: i32, x: Device, incx: i32, y: Device, incy: i32);
                cublasSswap_v2 cublasDswap_v2(n: i32, x: Device, incx: i32, y: Device, incy: i32);
                cublasSdot_v2 cublasDdot_v2(
                    n: i32, x: Device, incx: i32, y: Device, incy: i32, result: Answer<T>
                );
                cublasSasum_v2 cublasDasum_v2(n: i32, x: Device, incx: i32, result: Answer<T>);
                cublasSnrm2_v2 cublasDnrm2_v2(n: i32, x: Device, incx: i32, result: Answer<T>);
                cublasIsamax_v2 cublasIdamax_v2(n: i32, x: Device, incx: i32, result: Answer<i32>);
                cublasIsamin_v2 cublasIdamin_v2(n: i32, x: Device, incx: i32, result: Answer<i32>);
            }
        }
    };
    ($then:ident;
        plain { $(fn $name:ident $arguments:tt;)* }
        real { $($single:ident $double:ident $shared:tt;)* }
    ) => {
        $then! {
            $([f32] $name $arguments)*
            $([f32] $single $shared [f64] $double $shared)*
        }
    };
}
